//! Where the daemon listens, by the rules of Perfetto's own producers.

use std::ffi::OsStr;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use crate::Error;
use crate::os::Socket;

pub(super) const VARIABLE: &str = "PERFETTO_PRODUCER_SOCK_NAME";
const TCP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Address {
    /// Chosen at each attempt, since a daemon that starts later may bring its folder with it.
    Default,
    Unix {
        name: String,
        socket: SocketAddr,
    },
    Tcp(String),
}

fn default_path(os: &str, can_enter: impl Fn(&str) -> bool) -> &'static str {
    match os {
        "android" => "/dev/socket/traced_producer",
        "linux" if can_enter("/run/perfetto") => "/run/perfetto/traced-producer.sock",
        _ => "/tmp/perfetto-producer",
    }
}

fn default_path_here() -> &'static str {
    default_path(std::env::consts::OS, |folder| Path::new(folder).join(".").is_dir())
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn abstract_socket(name: &[u8]) -> io::Result<SocketAddr> {
    #[cfg(target_os = "android")]
    use std::os::android::net::SocketAddrExt;
    #[cfg(target_os = "linux")]
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(name)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn abstract_socket(_: &[u8]) -> io::Result<SocketAddr> {
    Err(io::Error::other("only Linux has abstract sockets"))
}

impl Address {
    pub fn from_env() -> Result<Self, Error> {
        Self::parse(&std::env::var_os(VARIABLE).unwrap_or_default())
    }

    fn parse(value: &OsStr) -> Result<Self, Error> {
        let name = value.to_string_lossy().into_owned();
        let has_port = name.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let socket = match value.as_bytes() {
            [] => return Ok(Self::Default),
            [b'@', rest @ ..] => abstract_socket(rest),
            _ if name.starts_with("vsock://") => {
                Err(io::Error::other("solco does not speak vsock"))
            }
            _ if has_port && !name.contains('/') => return Ok(Self::Tcp(name)),
            _ => SocketAddr::from_pathname(value),
        };
        match socket {
            Ok(socket) => Ok(Self::Unix { name, socket }),
            Err(cause) => Err(Error::setting(format!(
                "{VARIABLE}={name:?} cannot be used: {cause}; give a path of under 100 bytes, \
                 `@name` or `host:port`"
            ))),
        }
    }

    pub fn connect(&self) -> io::Result<Socket> {
        Socket::new(match self {
            Self::Default => UnixStream::connect(default_path_here())?.into(),
            Self::Unix { socket, .. } => UnixStream::connect_addr(socket)?.into(),
            Self::Tcp(name) => connect_tcp(name)?.into(),
        })
    }
}

fn connect_tcp(name: &str) -> io::Result<TcpStream> {
    let mut result = Err(io::Error::other("the host has no address"));
    for address in name.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, TCP_TIMEOUT));
    }
    let stream = result?;
    // The daemon waits for answers that are a few bytes long.
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Default => default_path_here(),
            Self::Unix { name, .. } | Self::Tcp(name) => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_paths_are_those_of_perfetto() {
        let has_run_folder = |folder: &str| folder == "/run/perfetto";
        assert_eq!(default_path("linux", has_run_folder), "/run/perfetto/traced-producer.sock");
        assert_eq!(default_path("linux", |_| false), "/tmp/perfetto-producer");
        assert_eq!(default_path("macos", has_run_folder), "/tmp/perfetto-producer");
        assert_eq!(default_path("android", has_run_folder), "/dev/socket/traced_producer");
    }

    #[test]
    fn tells_the_kinds_of_name_apart() {
        let kind = |name: &str| match Address::parse(name.as_ref()) {
            Ok(Address::Default) => "default".to_owned(),
            Ok(Address::Tcp(_)) => "tcp".to_owned(),
            Ok(Address::Unix { socket, .. }) if socket.as_pathname().is_some() => "path".to_owned(),
            Ok(Address::Unix { .. }) => "abstract".to_owned(),
            Err(error) => error.to_string(),
        };
        assert_eq!(kind(""), "default");
        assert_eq!([kind("a/b"), kind("a/b:1"), kind("a:b")], ["path"; 3]);
        assert_eq!([kind("host:20001"), kind("[::1]:20001")], ["tcp"; 2]);
        #[cfg(target_os = "linux")]
        assert_eq!(kind("@name:1"), "abstract");
        assert!(kind("vsock://2:10001").contains("does not speak vsock"));
        assert!(kind(&"long".repeat(50)).contains("under 100 bytes"));
    }
}

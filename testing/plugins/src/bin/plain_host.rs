//! A host without solco, as Python is. Each argument is `PLUGIN:COMMAND`, and it prints each answer.

#[cfg(unix)]
#[path = "../loader.rs"]
mod loader;

#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
fn main() {
    let mut plugins = std::collections::HashMap::new();
    for argument in std::env::args().skip(1) {
        let (path, command) = argument.split_once(':').unwrap();
        let plugin =
            plugins.entry(path.to_owned()).or_insert_with(|| loader::Plugin::load(path.as_ref()));
        match command {
            "unload" => drop(plugins.remove(path)),
            // On a thread that exits afterwards.
            _ => print!(
                "{}",
                std::thread::scope(|it| it.spawn(|| plugin.run(command, 0)).join().unwrap())
            ),
        }
    }
}

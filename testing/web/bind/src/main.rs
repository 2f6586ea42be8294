//! Usage: bind MODULE FOLDER. Writes `module.js` and its WebAssembly into the folder.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, module, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bind MODULE FOLDER".into());
    };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(module).out_name("module").omit_default_module_path(false);
    bindgen.remove_name_section(module.contains("/release/"));
    Ok(bindgen.web(true)?.generate(folder)?)
}

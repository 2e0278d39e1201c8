//! Generates the gRPC servers. protox parses the definitions, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let definitions = protox::compile(["tfplugin6.proto", "plugin.proto"], ["../../proto"])?;
    Ok(tonic_prost_build::configure().build_client(false).compile_fds(definitions)?)
}

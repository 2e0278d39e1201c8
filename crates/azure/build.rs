//! Empty: it exists so that the build dependency in Cargo.toml takes effect.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}

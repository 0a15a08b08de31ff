use std::env;

fn main() {
    // Makes `cfg(Py_3_12)` and its kin available.
    pyo3_build_config::use_pyo3_cfgs();

    let profile = env::var("PROFILE").expect("cargo sets PROFILE");
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let pgo = if flags.contains("profile-use=") {
        ", with PGO"
    } else {
        ""
    };
    println!("cargo::rustc-env=BUILD_PROFILE={profile}{pgo}");
    // Otherwise an edit to any file of the project, Python included, would rebuild the extension.
    println!("cargo::rerun-if-changed=build.rs");
}

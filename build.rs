fn main() {
    // Makes `cfg(Py_3_12)` and its kin available.
    pyo3_build_config::use_pyo3_cfgs();
}

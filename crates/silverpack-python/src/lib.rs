//! `silverpack._native`: the calls behind the Python package, which adds defaults, types and documentation.

mod failure;
mod narrowing;
mod pack;
mod rows;
mod snapshot;
mod source;
mod stream;
mod wide;
mod workers;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    silverpack::SimdLevel::from_env().map_err(failure::Failure::from)?;
    workers::note_process();
    silverpack_formats::input::hide_decoder_panics();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<source::Source>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<rows::Reading>()?;
    module.add_function(wrap_pyfunction!(pack::pack, module)?)
}

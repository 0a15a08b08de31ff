//! The classes and hooks of the standard library and pydantic whose behaviour the copier knows.

use pyo3::exceptions::{PyAttributeError, PyImportError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use super::Object;
use super::kind::Collection;

/// What the standard protocol calls to copy a `Counter`.
pub const COUNTER_METHODS: [&str; 3] = ["__reduce__", "__init__", "update"];

pub struct Stock {
    /// Classes that `copy.deepcopy` hands back untouched, besides scalars and classes themselves.
    pub atoms: Vec<Py<PyAny>>,
    /// Classes whose instances cannot change, so that a copy may be the original.
    pub values: Vec<Py<PyAny>>,
    /// `datetime` and `time`, which are values if their time zone is.
    pub clocks: Vec<Py<PyAny>>,
    /// The `__deepcopy__` methods that those values come with.
    pub value_hooks: Vec<Py<PyAny>>,
    pub enum_hook: Option<Py<PyAny>>,
    pub model_hook: Option<Py<PyAny>>,
    pub root_model_hook: Option<Py<PyAny>>,
    /// `__getstate__` and `__setstate__` of a frozen dataclass with slots.
    pub frozen_dataclass_hooks: Vec<Py<PyAny>>,
    pub collections: [(Py<PyAny>, Collection); 4],
    pub counter_methods: Vec<Py<PyAny>>,
    pub method: Py<PyAny>,
    pub dict_descriptor: Py<PyAny>,
    pub undefined: Py<PyAny>,
    pub shallow_copy: Py<PyAny>,
    pub copy_error: Py<PyAny>,
    /// `copyreg.dispatch_table`.
    pub reducers: Py<PyDict>,
}

impl Stock {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static STOCK: PyOnceLock<Stock> = PyOnceLock::new();
        STOCK.get_or_try_init(py, || Self::load(py))
    }

    fn load(py: Python<'_>) -> PyResult<Self> {
        let one = |path: &str| resolve(py, path).map(Bound::unbind);
        let all = |paths: &[&str]| {
            paths
                .iter()
                .filter_map(|path| if_present(py, one(path)).transpose())
                .collect::<PyResult<Vec<_>>>()
        };
        Ok(Self {
            atoms: all(&[
                "builtins:complex",
                "builtins:property",
                "builtins:range",
                "types:BuiltinFunctionType",
                "types:CodeType",
                "types:EllipsisType",
                "types:FunctionType",
                "types:NotImplementedType",
                "weakref:ref",
            ])?,
            values: all(&[
                "datetime:date",
                "datetime:timedelta",
                "datetime:timezone",
                "decimal:Decimal",
                "pathlib:PosixPath",
                "pathlib:PurePosixPath",
                "pathlib:PureWindowsPath",
                "pathlib:WindowsPath",
                "pydantic_core:TzInfo",
                "re:Pattern",
                "uuid:UUID",
                "zoneinfo:ZoneInfo",
            ])?,
            clocks: all(&["datetime:datetime", "datetime:time"])?,
            value_hooks: all(&[
                "decimal:Decimal.__deepcopy__",
                "pydantic_core:TzInfo.__deepcopy__",
                "re:Pattern.__deepcopy__",
            ])?,
            model_hook: unpatched(py, "pydantic.main", "BaseModel.__deepcopy__")?,
            root_model_hook: unpatched(py, "pydantic.root_model", "RootModel.__deepcopy__")?,
            enum_hook: unpatched(py, "enum", "Enum.__deepcopy__")?,
            frozen_dataclass_hooks: all(&[
                "dataclasses:_dataclass_getstate",
                "dataclasses:_dataclass_setstate",
            ])?,
            collections: [
                (one("_collections:deque")?, Collection::Deque),
                (one("_collections:OrderedDict")?, Collection::OrderedDict),
                (one("_collections:defaultdict")?, Collection::DefaultDict),
                (one("collections:Counter")?, Collection::Counter),
            ],
            counter_methods: COUNTER_METHODS
                .iter()
                .filter_map(|name| {
                    unpatched(py, "collections", &format!("Counter.{name}")).transpose()
                })
                .collect::<PyResult<_>>()?,
            method: one("types:MethodType")?,
            dict_descriptor: one("types:GetSetDescriptorType")?,
            undefined: one("pydantic_core:PydanticUndefined")?,
            shallow_copy: one("copy:copy")?,
            copy_error: one("copy:Error")?,
            reducers: resolve(py, "copyreg:dispatch_table")?.cast_into()?.unbind(),
        })
    }
}

/// The object at `module:dotted.name`.
fn resolve<'py>(py: Python<'py>, path: &str) -> PyResult<Object<'py>> {
    let (module, names) = path.split_once(':').unwrap_or((path, ""));
    let module = py.import(module)?.into_any();
    names
        .split('.')
        .try_fold(module, |owner, name| owner.getattr(name))
}

/// What a version of Python or pydantic lacks just gets no fast path. Any other error may be
/// Ctrl-C or a deadline that landed in an import, and must reach the caller.
fn if_present<T>(py: Python<'_>, found: PyResult<T>) -> PyResult<Option<T>> {
    match found {
        Err(error)
            if error.is_instance_of::<PyImportError>(py)
                || error.is_instance_of::<PyAttributeError>(py) =>
        {
            Ok(None)
        }
        found => found.map(Some),
    }
}

/// A library's own function, unless the program has put another in its place.
fn unpatched(py: Python<'_>, module: &str, name: &str) -> PyResult<Option<Py<PyAny>>> {
    let Some(function) = if_present(py, resolve(py, &format!("{module}:{name}")))? else {
        return Ok(None);
    };
    let home = py.import(module)?.dict();
    let globals = function.getattr_opt("__globals__")?;
    Ok(globals
        .is_some_and(|globals| globals.is(home))
        .then(|| function.unbind()))
}

//! The lines of a `.pth` file. Python adds most to its path, and executes one that starts with `import`.

use crate::policy::regex::compile;

/// What well-known installers and coverage tools write, as the statements between semicolons. `NAME` is a module's.
const KNOWN: [&str; 24] = [
    // Setuptools.
    "import os",
    "var = 'SETUPTOOLS_USE_DISTUTILS'",
    "enabled = os.environ.get(var, 'NAME') == 'local'",
    "enabled and __import__('_distutils_hack').add_shim()",
    // Editable installs, and virtualenv.
    "import __editable___NAME",
    "__editable___NAME.install()",
    "import _editable_impl_NAME",
    "import _virtualenv",
    // Namespace packages.
    "import sys, types, os",
    "has_mfs = sys.version_info > (3, 5)",
    "p = os.path.join(sys._getframe(1).f_locals['sitedir'], *(NAMES))",
    "importlib = __import__('importlib.util')",
    "__import__('importlib.machinery')",
    "m = sys.modules.setdefault('NAME', importlib.util.module_from_spec(importlib.machinery.PathFinder.find_spec('NAME', [os.path.dirname(p)])))",
    "m = m or sys.modules.setdefault('NAME', types.ModuleType('NAME'))",
    "mp = (m or []) and m.__dict__.setdefault('__path__',[])",
    "(p not in mp) and mp.append(p)",
    "m and setattr(sys.modules['NAME'], 'NAME', m)",
    // Coverage.
    "import sys",
    "import os, sys",
    "import coverage",
    "coverage.process_startup()",
    r#"exec('import os\n\nif os.getenv("COVERAGE_PROCESS_START") or os.getenv("COVERAGE_PROCESS_CONFIG"):\n try:\n  import coverage\n except:\n  pass\n else:\n  coverage.process_startup(slug="pth")')"#,
    "",
];

/// Whether the file `new` executes a line that `old` did not, and that no known installer writes.
pub(super) fn runs_something_new(old: &[u8], new: &[u8]) -> bool {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    // Python ends a line at any of these, and passes over a byte-order mark.
    let is_a_break = |letter| "\n\r\x0b\x0c\x1c\x1d\x1e\u{85}\u{2028}\u{2029}\u{feff}".contains(letter);
    let mut executed = new.split(is_a_break).filter(|line| line.starts_with("import ") || line.starts_with("import\t"));
    executed.any(|line| !old.split(is_a_break).any(|before| before == line) && !is_known(line))
}

fn is_known(line: &str) -> bool {
    let mut shapes = Vec::new();
    for statement in KNOWN {
        let mut escaped = statement.to_owned();
        for special in ['\\', '.', '*', '(', ')', '[', ']'] {
            escaped = escaped.replace(special, &format!("\\{special}"));
        }
        shapes.push(escaped.replace("NAMES", "('[A-Za-z0-9_]+',? ?)+").replace("NAME", "[A-Za-z0-9_.]+"));
    }
    let Ok(known) = compile(&format!("^({})$", shapes.join("|"))) else { return false };
    line.split(';').all(|statement| known.is_match(statement.trim().replace("has_mfs and ", "").as_bytes()))
}

#!/usr/bin/env bash
# Build MinkowskiEngine 0.5.4 from its PyPI source, for the CPU, into an environment that has torch.
#
#     scripts/install_minkowski.sh [PYTHON]      default: .venv/bin/python
#
# It needs g++ and OpenBLAS: `apt install g++ libopenblas-openmp-dev`. The OpenMP flavour shares torch's
# threads. The build takes a few minutes, and its wheel is cached for each Python and torch version.
set -euo pipefail

python=$("${1:-.venv/bin/python}" -c 'import sys; print(sys.executable)')
versions=$("$python" -c 'import sys, torch; print(f"{sys.implementation.cache_tag}-torch{torch.__version__}")')
cache=${XDG_CACHE_HOME:-$HOME/.cache}/wscn/minkowski/$versions

build() {
    if ! g++ -x c++ -o /dev/null - -lopenblas <<<$'#include <cblas.h>\nint main() {}'; then
        echo "error: g++ and OpenBLAS are needed: apt install g++ libopenblas-openmp-dev" >&2
        exit 2
    fi
    "$python" -m pip install --quiet ninja numpy setuptools wheel
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT

    # pip cannot fetch a source archive without running its setup.py, which fails in pip's isolated
    # environment for want of torch. By then it has unpacked the source, and --no-clean leaves that behind.
    TMPDIR=$scratch "$python" -m pip download --no-deps --no-clean --use-pep517 --dest "$scratch/unused" \
        MinkowskiEngine==0.5.4 >"$scratch/log" 2>&1 || true
    setup=$(compgen -G "$scratch/pip-download-*/*/setup.py") || { cat "$scratch/log" >&2; exit 1; }

    "$python" - "$setup" <<'PATCH'
import re, sys
from pathlib import Path

def patch(file, changes):
    text = file.read_text()
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    file.write_text(text)

setup = Path(sys.argv[1])
patch(setup, {
    r"^run_command\(.*": "",  # it would uninstall packages with whichever pip is on the PATH
    r"^BLAS, argv = .*": "BLAS = 'openblas'",  # its own detection needs numpy.distutils, which is gone
    r"^CPU_ONLY, argv = .*": "CPU_ONLY = True",
    r'CC_FLAGS \+= \["-O3"': r'\g<0>, "-g0"',  # no debug symbols: a shorter build
})
for module in (setup.parent / "MinkowskiEngine").rglob("*.py"):  # Sequence left `collections` in Python 3.10
    patch(module, {
        r"^from collections import Sequence, (.*)": r"from collections import Sequence\nfrom collections import \1",
        r"^from collections import Sequence$": "from collections.abc import Sequence",
    })
PATCH

    echo "Building MinkowskiEngine; this takes a few minutes."
    PATH=$(dirname "$python"):$PATH MAX_JOBS=${MAX_JOBS:-$(nproc)} "$python" -m pip wheel --no-deps \
        --no-build-isolation --wheel-dir "$cache" "$(dirname "$setup")" >"$scratch/log" 2>&1 ||
        { tail -n 60 "$scratch/log" >&2; exit 1; }
}

compgen -G "$cache/*.whl" >/dev/null || build
"$python" -m pip install --quiet --no-deps --force-reinstall "$cache"/*.whl
"$python" -W ignore -c 'import MinkowskiEngine as engine; print("Installed MinkowskiEngine", engine.__version__)'

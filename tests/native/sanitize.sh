#!/bin/sh
# Runs the C core's tests under AddressSanitizer and UBSan, on a copy of the tree. Needs GCC.
# Translated code is not instrumented: the tests hold it equal to the interpreter, which is.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R envserver clients tests pyproject.toml "$copy"
cd "$copy"
rm -f envserver/native/*.so

include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
sanitize="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
# shellcheck disable=SC2086
find envserver/native -name '*.c' | xargs -P 2 -I {} \
    gcc -c -O1 -g1 -std=gnu11 -ffp-contract=off -fPIC $sanitize -I"$include" {} -o {}.o
# shellcheck disable=SC2086
find envserver/native -name '*.o' -exec gcc -shared $sanitize -o envserver/native/_core.so {} +

# Python is not built with the sanitizers, and frees little when it exits.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH="$copy:$copy/clients" \
    "$python" -m pytest -q --capture=sys -p no:cacheprovider \
    tests/native/test_hostile.py tests/native/test_pixel_kernel.py tests/native/test_fast_paths.py \
    -k "not test_the_portable_path" "$@"

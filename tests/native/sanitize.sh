#!/bin/sh
# Runs the tests of both C extensions with asserts on, under AddressSanitizer and UBSan. It builds
# them in a copy of the tree, and needs GCC. Arguments go to pytest.
# Translated code is not instrumented: the tests hold it equal to the interpreter, which is.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R envserver clients tests benchmarks pyproject.toml "$copy"
cd "$copy"
find . -name '*.so' -delete

include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
sanitize="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
flags="-O1 -g1 -UNDEBUG -std=gnu11 -Wall -Wextra -Werror -ffp-contract=off -fPIC $sanitize"
frames=clients/envserver_client/frames
# shellcheck disable=SC2086
find envserver/native "$frames" -name '*.c' | xargs -P 2 -I {} gcc -c $flags -I"$include" {} -o {}.o
# shellcheck disable=SC2086
find envserver/native -name '*.o' -exec gcc -shared $sanitize -o envserver/native/_core.so {} +
# shellcheck disable=SC2086
gcc -shared $sanitize -o "$frames/_stream.so" "$frames"/*.o

# Python is not built with the sanitizers, and frees little when it exits. The two tests that play
# every game are left out, because they are slow here.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH="$copy:$copy/clients" \
    "$python" -m pytest -q --capture=sys -p no:cacheprovider \
    tests/native/sanitized_build.py tests/native/test_hostile.py tests/native/test_pixel_kernel.py \
    tests/native/test_fast_paths.py tests/native/test_line_cache.py \
    tests/native/test_hostile_deltas.py tests/protocol/test_stream.py \
    tests/native/test_hostile_pool.py tests/native/test_hostile_packed_states.py \
    tests/local/test_threads.py tests/transport/test_direct.py \
    tests/local/test_mixed_calls.py::test_threads_that_race_give_the_same_bytes \
    tests/ale/test_hostile_states.py \
    tests/replay/test_buffer.py::test_c_and_numpy_keep_any_stacks_in_the_same_bytes \
    tests/replay/test_buffer.py::test_a_damaged_chunk_is_an_error_and_no_crash \
    -k "not test_the_portable_path and not test_a_game_plays_alike" "$@"

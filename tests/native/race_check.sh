#!/bin/sh
# Runs the tests of the core's threads and the client's under ThreadSanitizer, with asserts on. It builds them in
# a copy of the tree, and needs GCC. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R envserver clients tests benchmarks pyproject.toml "$copy"
cd "$copy"
find . -name '*.so' -delete

include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
flags="-O1 -g1 -UNDEBUG -std=gnu11 -ffp-contract=off -fPIC -fsanitize=thread"
frames=clients/envserver_client/frames
# shellcheck disable=SC2086
find envserver/native "$frames" -name '*.c' | xargs -P 2 -I {} gcc -c $flags -I"$include" {} -o {}.o
find envserver/native -name '*.o' -exec gcc -shared -fsanitize=thread -o envserver/native/_core.so {} +
gcc -shared -fsanitize=thread -o "$frames/_stream.so" "$frames"/*.o

# The sanitizer needs a fixed layout of memory, which setarch gives it.
setarch "$(uname -m)" -R env LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" \
    TSAN_OPTIONS=halt_on_error=1:suppressions="$copy/tests/native/races.txt" \
    OPENBLAS_NUM_THREADS=1 PYTHONPATH="$copy:$copy/clients" \
    "$python" -m pytest -q --capture=sys -p no:cacheprovider \
    tests/native/race_checked_build.py tests/local/test_threads.py \
    tests/client/test_in_flight.py::test_replies_are_decoded_while_the_learner_makes_no_call \
    tests/local/test_mixed_calls.py::test_threads_that_race_give_the_same_bytes "$@"

#!/bin/sh
# Makes build/arm/python: Debian's AArch64 Python under qemu-user, with envserver's wheel installed.
# It needs Debian or Ubuntu with qemu-user, and changes nothing outside build/.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python}
arm=$PWD/build/arm
mkdir -p "$arm/apt/lists/partial" "$arm/apt/archives/partial" "$arm/root"

if [ ! -e "$arm/root/usr/bin/python3" ]; then
    : >"$arm/apt/status"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Debug::NoLocking=1 \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State="$arm/apt" -o Dir::Cache="$arm/apt" \
        -o Dir::State::status="$arm/apt/status"
    apt-get "$@" update
    apt-get "$@" install -y --download-only --no-install-recommends python3 libstdc++6
    for package in "$arm"/apt/archives/*.deb; do dpkg-deb -x "$package" "$arm/root"; done
fi

# The script passes its own name on, so that the processes which Python starts are emulated too.
cat >"$arm/python" <<END
#!/bin/sh
export PYTHONHOME="$arm/root/usr" PYTHONPATH="$arm/envserver:$arm/packages:$PWD" PYTHONSAFEPATH=1
exec qemu-aarch64 -cpu neoverse-n1 -L "$arm/root" -0 "$arm/python" "$arm/root/usr/bin/python3" "\$@"
END
chmod +x "$arm/python"

rm -rf "$arm/wheel" "$arm/envserver"
"$python" -m tools.wheels --server-only --processors aarch64 --output "$arm/wheel"
set -- --quiet --only-binary :all: --python-version "$("$arm/python" -V | cut -d' ' -f2)" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_17_aarch64 \
    --platform manylinux2014_aarch64
if [ ! -e "$arm/packages" ]; then
    "$python" -m pip install "$@" --target "$arm/packages" "$arm"/wheel/*.whl pytest pytest-timeout \
        hypothesis
    rm -r "$arm"/packages/envserver*
fi
"$python" -m pip install "$@" --target "$arm/envserver" --no-deps "$arm"/wheel/*.whl

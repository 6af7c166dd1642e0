#!/bin/sh
# Installs this bundle beside the running release and switches to it. If it does not start, switches back.
# Usage: install.sh [rollback]
# PERMWAY_ROOT stages the files under another root; systemd is then left alone.
set -eu
# The agent's own user must be able to read what root installs.
umask 022

root=${PERMWAY_ROOT:-}
home=$root/opt/permway
config=$root/etc/permway/permway.toml
bundle=$(cd "$(dirname "$0")" && pwd)

fail() { echo "install.sh: $*" >&2; exit 1; }

# A rename is atomic, so a power cut leaves the old link or the new one.
point() { ln -sfn "$2" "$home/$1.new" && mv -T "$home/$1.new" "$home/$1"; }

# The unit is of Type=notify, so restarting it fails unless the agent reports that it is ready.
activate() {
    point current "$1"
    install -D -m 0644 "$home/current/permway.service" "$root/etc/systemd/system/permway.service"
    sync -f "$home"
    if [ -n "$root" ]; then "$home/current/bin/permway" --version; return; fi
    systemctl daemon-reload
    if [ -f "$config" ]; then systemctl enable --quiet permway && systemctl restart permway; fi
}

old=$(readlink "$home/current" || true)
case ${1:-} in
rollback)
    target=$(readlink "$home/previous") || fail "there is no earlier release"
    ;;
"")
    (cd "$bundle" && sha256sum --quiet --check SHA256SUMS) || fail "the bundle is damaged; copy it again"
    target=releases/$(sha256sum <"$bundle/SHA256SUMS" | cut -c1-12)
    [ "$target" != "$old" ] || { echo "This release is installed already."; exit 0; }
    # The unit file is copied last, and so marks a complete release.
    if [ ! -f "$home/$target/permway.service" ]; then
        # pip runs straight from its wheel, so the train needs neither pip nor ensurepip.
        "${PYTHON:-python3}" -m venv --clear --without-pip "$home/$target"
        PYTHONPATH=$(echo "$bundle"/pip-*.whl) "$home/$target/bin/python" -m pip --isolated install --quiet \
            --no-index --disable-pip-version-check --root-user-action ignore "$bundle"/wheels/*.whl
        install -m 0755 "$bundle/install.sh" "$home/$target"
        # A power cut must not leave the mark, or the link, on files that never reached the disk.
        sync -f "$home"
        install -m 0644 "$bundle/permway.service" "$home/$target"
        sync -f "$home"
    fi
    install -D -m 0644 "$bundle/permway.sysusers" "$root/etc/sysusers.d/permway.conf"
    [ -n "$root" ] || systemd-sysusers permway.conf
    mkdir -p "$(dirname "$config")" "$root/usr/local/bin"
    [ -e "$root/usr/local/bin/permway" ] || ln -sfn "$home/current/bin/permway" "$root/usr/local/bin/permway"
    ;;
*) fail "usage: install.sh [rollback]" ;;
esac

if ! activate "$target"; then
    [ -n "$old" ] || fail "the agent did not start; see: journalctl -u permway"
    activate "$old" || true
    fail "the agent did not start, so the earlier release is back; see: journalctl -u permway"
fi
[ -z "$old" ] || point previous "$old"
for release in "$home"/releases/*; do
    case releases/${release##*/} in "$target" | "$old") ;; *) rm -rf "$release" ;; esac
done
[ -f "$config" ] || echo "Now write $config, and run: systemctl enable --now permway"
echo "Switched to $target."

#!/bin/bash
# build-disk.sh FOLDER PIP: installs this checkout in FOLDER/root, and makes FOLDER/disk from that.
# Whatever can be done in a chroot is done here, since the guest is ten times slower.
set -euo pipefail
folder=$1 pip=$2
root=$folder/root wheels=$folder/root/var/cache/wheels

rm -f "$wheels"/callboard-*.whl
"$pip" wheel -qq --disable-pip-version-check --no-deps --wheel-dir "$wheels" .
# shellcheck disable=SC2046  # one flag for each glibc that the guest's satisfies
"$pip" download -qq --disable-pip-version-check --dest "$wheels" --only-binary :all: \
    --python-version 3.13 --platform manylinux2014_x86_64 \
    $(seq -f --platform=manylinux_2_%g_x86_64 17 41) "$wheels"/callboard-*.whl
env -i /usr/sbin/chroot "$root" sh -ec '
    /opt/callboard/bin/pip uninstall --quiet --quiet --yes callboard
    /opt/callboard/bin/pip install --quiet --no-index --find-links /var/cache/wheels callboard
    ln -sf /opt/callboard/bin/callboard /usr/local/bin/
    export SYSTEMD_LOG_LEVEL=err
    systemctl --quiet enable systemd-networkd
    # These would only slow the boot. Docker loads its own AppArmor profile.
    systemctl --quiet mask systemd-networkd-wait-online apparmor ldconfig e2scrub_reap
    systemctl --quiet mask modprobe@ systemd-hwdb-update systemd-journal-catalog-update
    systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer
'

cp -r --no-preserve=mode tests/hosts/etc "$root"
echo guest >"$root/etc/hostname"
[ -e "$folder/key" ] || ssh-keygen -q -t ed25519 -N '' -f "$folder/key"
install -D -m 600 "$folder/key.pub" "$root/root/.ssh/authorized_keys"
cp "$root"/boot/vmlinuz-* "$folder/kernel"

rm -f "$folder/disk"
mke2fs -q -t ext4 -d "$root" "$folder/disk" 16G >/dev/null

#!/bin/bash
# build-root.sh ROOT: fills the folder ROOT with Debian 13, from the mirror that this machine uses.
set -euo pipefail
root=$1

# shellcheck disable=SC2016  # apt fills in the field
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
packages=(
    linux-image-cloud-amd64 systemd-sysv udev dbus libpam-systemd dbus-user-session openssh-server
    apparmor docker.io docker-cli docker-compose bubblewrap busybox-static python3-venv tini
)

rm -rf --one-file-system "$root"
mkdir -p "$root"
# This kernel has NVMe and ext4 built in, so it needs no initrd, which takes long to make.
# In a mount namespace, nothing stays mounted under ROOT if the build is interrupted.
INITRD=No unshare --mount mmdebstrap --quiet --variant=apt --include="${packages[*]}" \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    trixie "$root" "${mirror:?apt knows no mirror of Debian: run apt-get update}"
chroot "$root" python3 -m venv /opt/callboard

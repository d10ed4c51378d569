# Runs inside a root whose debs are unpacked. /tmp/work/debs holds the same packages with their
# contents removed, so that the real dpkg runs their scripts and writes its database in seconds.
# What changed is left in /tmp/work/changes.tar.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive DEBCONF_NONINTERACTIVE_SEEN=true LC_ALL=C
cd /tmp/work

list_paths() {
  find / -xdev -mindepth 1 -printf '%C@ %T@ %s %m\t%P\0' | sort -z
}
list_paths >before

unpack() {
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod 755 /usr/sbin/policy-rc.d
  mkdir lists
  cp /var/lib/dpkg/info/*.list lists/
  # In upgrading a base's package, dpkg would delete the listed files that the hollow one lacks.
  truncate --size=0 /var/lib/dpkg/info/*.list
  dpkg --force-depends --force-unsafe-io --auto-deconfigure --unpack debs/*.deb
  cp lists/* /var/lib/dpkg/info/
}

if compgen -G 'debs/*.deb' >/dev/null; then
  if [ -s /var/lib/dpkg/status ]; then
    unpack
  else
    # dpkg needs these before the packages that provide them are configured.
    cp /usr/share/base-passwd/passwd.master /etc/passwd
    cp /usr/share/base-passwd/group.master /etc/group
    ln -s mawk /usr/bin/awk
    touch /var/lib/dpkg/status
    unpack
    rm /usr/bin/awk
    dpkg --force-depends --force-unsafe-io --configure mawk
  fi
  dpkg --force-unsafe-io --force-confold --configure --pending
fi
ldconfig

# These hold the time, inode numbers or a random value.
rm -rf /var/cache/ldconfig/aux-cache /var/cache/debconf/*-old /var/lib/dpkg/*-old \
  /var/cache/fontconfig/* /etc/machine-id /var/lib/dbus/machine-id
find /var/log -type f -delete

list_paths | comm -z -13 before - | cut -z -f 2- |
  grep -zvE '^(tmp|dev|proc)$|^var/lib/dpkg/info/.*\.list$' | sort -z |
  tar --create --file changes.tar --directory / --no-recursion --hard-dereference --null \
    --files-from -

#!/bin/bash
# Runs a command in a new mount namespace, where the host's cgroups, kernel settings and reboot are out of its reach.
set -eu
awk '$2 ~ "^/sys(/fs/cgroup|$)" { print $2 }' /proc/mounts | while read -r path; do mount -o remount,bind,ro "$path"; done
for path in /proc/sysrq-trigger /proc/sys/*; do
  if [ -e "$path" ] && [ "$path" != /proc/sys/net ]; then mount --bind -o ro "$path" "$path"; fi
done
exec setpriv --bounding-set -sys_boot,-sys_module,-sys_time "$@"

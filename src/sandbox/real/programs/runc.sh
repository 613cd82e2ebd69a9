#!/bin/bash
# runc without cgroups. Even a privileged container gets the kernel's settings read-only.
set -eu
edit='del(.linux.resources, .process.oomScoreAdj)
  | .mounts |= map(select(.type != "cgroup") | if .type == "sysfs" then .options = ["nosuid", "noexec", "nodev", "ro"] else . end)
  | .linux.readonlyPaths |= (. + ["/proc/sys", "/proc/sysrq-trigger"] | unique)'
previous=
for argument in "$@"; do
  if [ "$previous" = --bundle ]; then
    jq "$edit" "$argument/config.json" > "$argument/config.new"
    mv "$argument/config.new" "$argument/config.json"
  fi
  previous=$argument
done
exec runc --rootless=true "$@"

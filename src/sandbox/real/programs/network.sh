#!/bin/bash
# Sets up the cluster's network, then becomes the given command. It runs in a new network namespace that has no route out.
set -eu
gateway=$1 services=$2
shift 2
ip link set lo up
ip link add cluster address 02:00:00:00:00:01 type bridge
ip address add "$gateway/24" dev cluster
ip link set cluster up
ip route add "$services" dev cluster
# The settings under /proc/sys/net belong to this namespace alone.
echo 1 > /proc/sys/net/ipv4/ip_forward
for link in all cluster; do echo 0 > "/proc/sys/net/ipv4/conf/$link/send_redirects"; done
exec "$@"

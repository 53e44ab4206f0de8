# Starts dockerd in a sandbox, as root, and ends once it answers.
set -eu
guest=$1 runtime=$2 resolver=$3
log=/var/log/dockerd.log
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

command -v dockerd >/dev/null && command -v docker >/dev/null || exit 127
answers() { docker --host unix:///var/run/docker.sock version >/dev/null 2>&1; }
if answers; then exit 0; fi

# A cgroup that hands its controllers down may hold no process. PID 1 is at
# the root only where this tree is the sandbox's own, and not the host's.
cgroups=/sys/fs/cgroup
if [ "$(cat /proc/1/cgroup)" = 0::/ ] && mkdir -p $cgroups/sandbox 2>/dev/null; then
	for process in $(cat $cgroups/cgroup.procs); do
		echo "$process" 2>/dev/null >$cgroups/sandbox/cgroup.procs || true
	done
	for controller in $(cat $cgroups/cgroup.controllers); do
		echo "+$controller" 2>/dev/null >$cgroups/cgroup.subtree_control || true
	done
fi

# /run outlasts a stop here, and old process IDs would name other programs.
rm -f /var/run/docker.pid /var/run/docker/containerd/containerd.pid
mkdir -p "${runtime%/*}" "${log%/*}"
ln -sf "$guest" "$runtime"

dockerd --group "$(id -g agent)" --dns "$resolver" --add-runtime "sbx=$runtime" --default-runtime sbx </dev/null >$log 2>&1 &
daemon=$!
deadline=$(($(date +%s) + 60))
until answers; do
	if ! kill -0 $daemon 2>/dev/null || [ "$(date +%s)" -ge $deadline ]; then
		tail -n 20 $log
		exit 1
	fi
	sleep 0.1
done

"""Test hosts that Ray's launcher can use: they run sshd, and Podman behind Docker's socket."""

import json
import shutil
import subprocess

from tests.helpers import wait_until

SSH_USER = "ubuntu"
SSH_USER_ID = 1001  # Not the ID of the image's user.
REQUIRED_PROGRAMS = ("docker", "podman", "crun", "rsync", "ssh", "sshd")

# It runs in the host's disk directory. $1 is the image store, and $2 is the authorized key.
# HOME is under /tmp, so it is mounted again in the host's own /tmp.
_BOOT_SCRIPT = f"""
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /home
mount -t tmpfs tmpfs /dev/shm
mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
mkdir -p /run/sshd /run/images etc etc-work lib ".$HOME"
mount --bind -o ro "$1" /run/images
mount --bind lib /var/lib
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$HOME/etc,workdir=$HOME/etc-work" /etc
chmod 1777 tmp
mount --bind "$HOME" ".$HOME"
mount --rbind tmp /tmp

useradd --no-log-init --create-home --non-unique --uid {SSH_USER_ID} --password '*' \\
  --shell /bin/bash {SSH_USER}
mkdir /home/{SSH_USER}/.ssh
echo "$2" >/home/{SSH_USER}/.ssh/authorized_keys
ssh-keygen -q -t ed25519 -N '' -f /run/sshd/host_key
"$(command -v sshd)" -f /dev/null -h /run/sshd/host_key -o PasswordAuthentication=no

mkdir -p /etc/containers
cat >/etc/containers/storage.conf <<END
[storage]
driver = "overlay"
graphroot = "$HOME/containers"
runroot = "/run/containers"
options.additionalimagestores = ["/run/images"]
END
cat >/etc/containers/containers.conf <<END
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu):$(ulimit -Hu)"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
END
podman system service --time=0 unix:///run/docker.sock </dev/null >podman.log 2>&1 &
"""


def has_required_programs():
    return all(map(shutil.which, REQUIRED_PROGRAMS))


def boot_container_host(host, public_key):
    """Starts the services on `host`, which then sees this machine's Podman images, read-only.

    Afterwards the host has its own /tmp, /run, /home, /var/lib and /etc.
    """
    podman_info = json.loads(subprocess.check_output(["podman", "info", "--format=json"]))
    image_store = podman_info["store"]["graphRoot"]
    host.run_command("bash", "-ec", _BOOT_SCRIPT, "boot", image_store, public_key)
    chown_command = "chown", SSH_USER, "/run/docker.sock"
    wait_until(lambda: host.run_command(*chown_command, check=False).returncode == 0, 60)

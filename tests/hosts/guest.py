"""A Debian 13 machine under QEMU, from the files that build-disk.sh made."""

import subprocess

from callboard.processes import ports
from callboard.processes.supervisor import Child
from tests.support.programs import needed
from tests.support.waiting import wait_until

SERVER = "10.0.2.100"  # where the guest finds the ports of ours that it was given
PATIENCE = 600  # seconds for any one step: far more than it takes, so that load fails nothing
_KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rw quiet console=ttyS0 panic=-1 mitigations=off systemd.ssh_auto=0"
)


def wait_for(condition, what):
    return wait_until(condition, what, PATIENCE, pause=1)  # seldom, to leave the guest the CPU


class Guest:
    """It reaches nothing but `server_ports` on our loopback, and its writes are thrown away."""

    def __init__(self, built, scratch, server_ports):
        with ports.bind("127.0.0.1", 0) as free:
            ssh_port = free.getsockname()[1]
        # Unlike a tunnel through ssh, these last while the guest shuts down.
        relays = [
            f"guestfwd=tcp:{SERVER}:{port}-cmd:{needed('busybox')} nc 127.0.0.1 {port}"
            for port in server_ports
        ]
        network = ["user,id=net,restrict=on", f"hostfwd=tcp:127.0.0.1:{ssh_port}-:22", *relays]
        # Emulated everywhere, so that it behaves alike with and without hardware virtualisation.
        command = [
            *(needed("qemu-system-x86_64"), "-accel", "tcg,thread=multi", "-cpu", "Nehalem"),
            *("-smp", "2", "-m", "3072", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-serial", f"file:{scratch / 'console.log'}", "-kernel", str(built / "kernel")),
            *("-append", _KERNEL_OPTIONS),
            *("-drive", f"id=disk,if=none,format=raw,snapshot=on,file={built / 'disk'}"),
            *("-device", "nvme,drive=disk,serial=guest", "-device", "virtio-rng-pci"),
            *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net"),
        ]
        self.qemu = Child("qemu", command, output=scratch / "qemu.log")
        self._console = scratch / "console.log"
        self._ssh = [
            *(needed("ssh"), "-F", "none", "-i", built / "key", "-p", str(ssh_port)),
            *("-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"),
            # One connection serves every command: a new one takes the guest seconds.
            *("-oControlMaster=auto", f"-oControlPath={scratch}/ssh", "-oControlPersist=yes"),
            *("-oLogLevel=ERROR", "-oConnectTimeout=60", "root@127.0.0.1"),
        ]

    def boot(self):
        self.qemu.start()

        def has_booted():
            assert self.qemu.exit_status is None, self.qemu.output.read_text() + self.console()
            return "login:" in self.console()

        wait_for(has_booted, "the guest to boot")
        wait_for(lambda: not self.attempt("true").returncode, "ssh")
        self.run("systemctl start docker")  # returns once it is up

    def console(self):
        return self._console.read_text(errors="replace") if self._console.exists() else ""

    def attempt(self, script, stdin=""):
        return subprocess.run(
            [*self._ssh, f"set -eo pipefail\n{script}"],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def run(self, script, stdin=""):
        """The output of a shell script, as root, which must succeed."""
        done = self.attempt(script, stdin)
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

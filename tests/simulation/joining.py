"""Machines that join with a code, and an operator who removes them."""

from collections import Counter

from callboard.access import invites, machines
from callboard.common.errors import DuplicateWorker, Unauthorized, WorkerRemoved
from callboard.common.ids import digest
from callboard.common.messages import Outcome
from callboard.upkeep import machine_access
from tests.simulation.hosts import Host, is_success
from tests.simulation.world import NO_ANSWER


class Invitations:
    """The operator's side. Every machine tries the newest code, so they race for its one use."""

    def __init__(self, world, promises):
        self.world, self.store, self.require = world, world.store, promises.require
        self.code = "code 0"
        self.removed = {}  # by the hash of a credential, the step at which it was revoked
        self._joined = Counter()  # by code
        invites.create(self.store, self.code, now=world.now)
        promises.watchers.append(self)

    def invite(self):
        code = f"code {self.world.steps}"

        def hear(reply):
            self.code = code if is_success(reply) else self.code

        def route(now):
            return Outcome(invites.create(self.store, code, now=now), [])

        self.world.call("invite", route, hear)

    def remove(self, worker_id=None):
        def route(now):
            known = self.store.machines.docs.get(worker_id)
            messages = machine_access.remove(self.store, worker_id, now=now)
            is_revoked = not known or known["hash"] in self.removed
            self.require(is_revoked, 4, f"{worker_id} was removed, and keeps its credential")
            return Outcome(None, messages)

        worker_id = worker_id or self.world.random.choice("bc")
        self.world.call("remove worker", route)

    def machines_changed(self, before, machine, operation):
        if machine["removed_at"]:
            self.removed.setdefault(machine["hash"], self.world.steps)
            return
        self.require(not before or before["removed_at"], 1, "a machine's credential was replaced")
        self.require(machine["hash"] not in self.removed, 1, "a removal was undone")
        self._joined[code := operation.facts["code"]] += 1
        self.require(self._joined[code] == 1, 3, "a code with one use let two machines in")
        self.world.note("machine joined again" if before else "machine joined", machine["_id"])


class JoinedHost(Host):
    """Once it is refused it exits, and when it is started again it joins with a new credential."""

    def __init__(self, invitations, *host):
        super().__init__(*host)
        self._invitations = invitations
        self._credential, self._is_enrolled = f"{self.id} 0", False

    def _boot(self):
        if self._is_enrolled:
            return super()._boot()
        self._forget()
        self._calling = True  # so that no nudge makes it register
        return self._enrol()

    def _enrol(self):
        code, credential = self._invitations.code, self._credential

        def route(now):
            if not machines.is_enrolled(self.store, self.id, credential):
                invite = invites.usable(self.store, code, now=now)
                machines.enrol(self.store, self.id, invite, credential, now=now)
            return Outcome(None, [])

        def hear(reply):
            if reply is NO_ANSWER:
                return self._enrol()
            if is_success(reply):
                self._is_enrolled = True
                return self._boot()
            if isinstance(reply, DuplicateWorker):  # as the refusal advises
                self._invitations.remove(self.id)
            else:
                self._invitations.invite()
            return self._give_up()

        super()._call("enrol", route, hear, code=code)

    def _give_up(self):
        self._credential, self._is_enrolled = f"{self.id} {self.world.steps}", False
        self.kill()
        self.world.after(self.world.random.uniform(1, 20), self.start)

    def _call(self, name, route, hear, **facts):
        hashed = digest(self._credential)

        def admitted(now):
            if machines.by_hash(self.store, hashed) is None:
                raise Unauthorized("the token is not known")
            is_in = hashed not in self._invitations.removed
            self.promises.require(is_in, 4, f"{self.id} was removed, and is still let in")
            return route(now)

        def hear_or_exit(reply):
            self._give_up() if isinstance(reply, Unauthorized | WorkerRemoved) else hear(reply)

        super()._call(name, admitted, hear_or_exit, **facts)

"""What is promised of canaries and autoscaling."""

import math

AUTOSCALING = {"max_replicas": 3, "requests_per_replica": 2, "scale_down_after": 8}


class Serving:
    def __init__(self, world, promises):
        self.world, self.require = world, promises.require
        self._needs = {}  # by model and generation: how many replicas were called for, and when
        promises.watchers.append(self)

    def models_changed(self, before, model, operation):
        if before and model and model["wanted"]:
            if before["wanted"] and before["wanted"]["canary"]:
                self._check_canary(before, model, operation)
            if model["wanted"]["placement"]["autoscaling"] and model["wanted"]["phase"] != "halted":
                self._check_count(model, operation)

    def _check_canary(self, before, model, operation):
        was, wanted = before["wanted"], model["wanted"]
        goes_on = wanted["version"] == was["version"]
        if goes_on and not wanted["canary"]:
            is_asked = operation.name in ("promote", "deploy")
            self.require(is_asked, 1, "a canary took over, and nobody promoted it")

    def _check_count(self, model, operation):
        rule = model["wanted"]["placement"]["autoscaling"]
        count = model["wanted"]["placement"]["replicas"]
        most = rule["max_replicas"]
        self.require(rule["min_replicas"] <= count <= most, 4, "a model scaled beyond its bounds")
        if self.world.steps_of_clock:  # a stalled request may then bring a time that is long past
            return
        needs = self._needs.setdefault((model["_id"], model["generation"]), [])
        if requests := operation.facts.get("requests"):
            called_for = math.ceil(requests / rule["requests_per_replica"])
            needs.append((min(called_for, most), operation.now))
        delay = rule["scale_down_after"]
        needs[:] = [it for it in needs if (operation.now - it[1]).total_seconds() < delay]
        is_enough = all(count >= needed for needed, _ in needs)
        self.require(is_enough, 4, "a model has fewer replicas than its requests called for")

"""A model's record and how to find it. `rollout` runs its replicas; `registry` has its versions."""

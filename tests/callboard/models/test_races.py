from callboard.common import limits
from callboard.common.errors import Conflict, NotFound
from callboard.models import catalog
from callboard.models.desired_state import Placement
from callboard.models.registry import versions
from callboard.models.rollout import deploys, undeploys
from callboard.models.rollout.finalize import finalize
from tests.support.deploying import zipped
from tests.support.grading import Board
from tests.support.racing import race


def add(store, clock):
    return versions.add(store, "m", [zipped()], {}, now=clock()).value


def test_adds_at_once_make_one_model_and_each_get_their_own_number(real_store, clock):
    added = race(lambda _: add(real_store, clock), 8)

    assert sorted(model.versions[-1].number for model in added) == list(range(1, 9))
    assert len(catalog.named(real_store, "m").versions) == 8


def test_finalizers_at_once_start_each_replica_once(real_store, clock):
    model_id = add(real_store, clock).id
    Board(real_store, clock).join("a", memory_bytes=0)
    deploys.deploy(real_store, model_id, placement=Placement(3), now=clock())
    real_store.workers.update_one({}, {"$set": {"memory_bytes": limits.GIB}})

    steps = race(lambda _: finalize(real_store, model_id, now=clock()), 8)

    assert sum(map(len, steps)) == 1
    assert len(catalog.named(real_store, "m").replicas) == 3


def test_of_a_deploy_and_a_delete_at_once_exactly_one_succeeds(real_store, clock):
    Board(real_store, clock).join("a", memory_bytes=limits.GIB)

    def deploy_and_delete(model_id):
        def act(racer):
            if racer == 0:
                return deploys.deploy(real_store, model_id, now=clock())
            return undeploys.delete(real_store, model_id, now=clock())

        return race(act, 2)

    for _ in range(15):
        deployed, deleted = deploy_and_delete(add(real_store, clock).id)

        assert isinstance(deployed, NotFound) != isinstance(deleted, Conflict)
        assert real_store.models.count_documents({}) == isinstance(deleted, Conflict)
        real_store.models.delete_many({})

"""The scenarios of a program that runs one session again and again."""

from functools import partial

from clproof.engine import Session, Tensor
from clproof.engine.opencl.layers import Observer, implicitly
from clproof.engine.opencl.transport import Call
from clproof.harness.cases.runtime.scene import Scene
from clproof.harness.core.case import Rule

_STAYS = Rule("state-moved", "A tensor that is fed back to its session must not pass the host.")
_TRANSFERS = ("clEnqueueRead", "clEnqueueWrite", "clEnqueueMap")
_RUNS = 6


def state_on_device(scene: Scene) -> None:
    """The first workload is one step, from one input to one output. Each next one is a step longer.

    Every state is read only once the session is closed, so later runs must have left it alone.
    """
    step, transfers, states = scene.workload, list[str](), list[Tensor]()
    ((name, start),) = step.feeds.items()
    outputs = [each.model().graph.output[0].name for each in scene.workloads]

    def note(call: Call) -> None:
        # The first run sends the weights.
        if states and call.name.startswith(_TRANSFERS):
            transfers.append(call.name)

    with implicitly(partial(Observer, note, launches=False)):
        session = Session(step.model(), scene.device, layout=step.layout, cache=scene.cache)
    with session:
        state = session.tensor(start)
        for _ in outputs:
            state = session.run({name: state}, on_device=outputs[:1])[outputs[0]]
            states.append(state)
    scene.expect(_STAYS, not transfers, f"after the first run, the driver saw {transfers}")
    for position, (output, state) in enumerate(zip(outputs, states, strict=True)):
        scene.result(f"in the state of run {position + 1}", {output: state.numpy()}, position)


def repeated_runs(scene: Scene) -> None:
    """The workloads are one model with different inputs, which a session takes in turn.

    No other case runs a plan often enough, and unwatched, for it to use a command buffer.
    """
    with Session(scene.workload.model(), scene.device, cache=scene.cache) as session:
        for run in range(_RUNS):
            turn = run % len(scene.workloads)
            scene.result(f"in run {run + 1}", session.run(scene.workloads[turn].feeds), turn)


SCENARIOS = [repeated_runs, state_on_device]

"""Table 1: true and estimated likelihood of a net with 15, 15 and 50 hidden units."""

from copy import deepcopy

from study import Study

from skdbn import AIS, DeepBeliefNet, Exact

study = Study(__doc__)
train, test, _ = study.patches(4)
sizes = (6, 6, 8) if study.quick else (15, 15, 50)

print("layers  true (bits)  estimated   difference")
for depth, model in enumerate(study.nets(study.paper_layers(sizes=sizes), train), 1):
    exact = deepcopy(model).set_params(partition=Exact())
    sampled = deepcopy(model).set_params(partition=AIS(tol=0.001))
    if isinstance(model, DeepBeliefNet):
        exact.set_params(likelihood="exact")
        sampled.set_params(likelihood="importance", n_importance_samples=50 if study.quick else 500)
    true, estimated = (study.score(m, test).bits_per_component for m in (exact, sampled))
    print(f"{depth:6}  {true:11.6f}  {estimated:9.6f}  {estimated - true:+11.6f}", flush=True)

"""Learn a signalling pathway from knock-out experiments, and check its predictions against the truth."""

import pandas as pd

import ppltrees as pt

truth = pt.Network(
    [
        pt.binary("Receptor", table=0.6),
        pt.binary("Raf", ["Receptor"], [0.1, 0.85]),
        pt.binary("Mek", ["Raf"], [0.05, 0.9]),
        pt.binary("Pi3k", ["Receptor"], [0.2, 0.7]),
        pt.binary("Growth", ["Mek", "Pi3k"], [0.05, 0.4, 0.5, 0.95]),
    ]
)

# What each cell line has knocked out. In real use the rows come from pt.read_table.
lines = {"WT": [], "Raf_KO": ["Raf"], "Mek_KO": ["Mek"], "Pi3k_KO": ["Pi3k"]}
plates = [
    truth.sample(400, do=dict.fromkeys(targets, 0), seed=seed).assign(line=line)
    for seed, (line, targets) in enumerate(lines.items())
]

posterior = pt.discover(pd.concat(plates), interventions="line", conditions=lines)
print(posterior)

# An experiment that was never run: Raf forced on while Pi3k is knocked out.
do = {"Raf": 1, "Pi3k": 0}
answer = posterior.interval("Growth", do).assign(learned=posterior.query("Growth", do), true=truth.query("Growth", do))
print(f"\nGrowth under do({do})\n{answer.round(3)}\n")
print(pt.compare(posterior, truth))

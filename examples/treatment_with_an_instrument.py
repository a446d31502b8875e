"""A confounded treatment, and what an instrument can and cannot say about it."""

import ppltrees as pt

# Motivated people take more training and also earn more. The voucher was handed out by lottery.
truth = pt.Network(
    [
        pt.linear("motivation", latent=True),
        pt.binary("voucher"),
        pt.linear("training", {"voucher": 2, "motivation": 1}, intercept=4),
        pt.linear("wage", {"training": 0.5, "motivation": 2}, intercept=20),
    ]
)
rows = truth.sample(3000).drop(columns="motivation")

hidden = [("motivation", "training"), ("motivation", "wage")]
fits = {
    "no confounder assumed": pt.fit(rows, [("training", "wage")]),
    "confounded": pt.fit(rows, [("training", "wage"), *hidden], latent=["motivation"]),
    "with the instrument": pt.fit(
        rows, [("voucher", "training"), ("training", "wage"), *hidden], latent=["motivation"]
    ),
}
print("One more unit of training really adds 0.5 to the wage.")
for name, posterior in fits.items():
    effect = posterior.average_effect("wage", do={"training": 5}, versus={"training": 4})
    print(f"{name:>22}: {effect['lower']:5.2f} to {effect['upper']:.2f}", *effect.attrs["notes"])

"""Would this outage have happened without that flag?"""

import ppltrees as pt

service = pt.Network(
    [
        pt.binary("new_cache", table=0.2),
        pt.binary("peak_load", table=0.3),
        pt.binary("bad_disk", table=0.05, latent=True),
        pt.noisy_and("stampede", ["new_cache", "peak_load"], strength=0.97),
        pt.noisy_or("outage", ["stampede", "bad_disk"], strength=[0.7, 0.9], leak=0.01),
    ]
)
tonight = {"new_cache": 1, "peak_load": 1, "outage": 1}

anyway = service.counterfactual("outage", do={"new_cache": 0}, observed=tonight).loc[1]
print(f"Without the flag, this outage would have happened with probability {anyway['estimate']:.2f}.")
print(f"Whatever the mechanisms behind the tables, that is between {anyway['lower']:.2f} and {anyway['upper']:.2f}.")

off_at_peaks = pt.binary("new_cache", ["peak_load"], [1, 0])
saved = service.average_effect("outage", do={"new_cache": off_at_peaks}, versus={"new_cache": 1})
print(f"Switching the flag off at peak load changes the rate of outages by {saved['estimate']:.2f}.")

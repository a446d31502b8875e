"""Running experiments for any learner: the journal, ask and tell, executors and commands."""

# bnlearn's tabu search, told which cells were set. Arguments: a CSV file with a column "target", and a number of resamples.
suppressMessages(library(bnlearn))
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1], stringsAsFactors = TRUE, check.names = FALSE)
target <- as.character(rows$target)
rows$target <- NULL
variables <- names(rows)
was_set <- intersect(variables, target)

for_states <- function(at) {
  set_rows <- Filter(length, sapply(was_set, function(name) which(target[at] == name), simplify = FALSE))
  tabu(rows[at, ], score = "mbde", exp = set_rows, prior = "marginal", beta = 2 / (ncol(rows) - 1))
}

# No score for numbers takes interventions, so each target gets a parent that marks the rows that set it.
for_numbers <- function(at) {
  marks <- paste0("set_", was_set)
  rows[marks] <- lapply(was_set, function(name) factor(target == name))
  everything <- c(variables, marks)
  forbidden <- rbind(expand.grid(from = marks, to = everything), expand.grid(from = variables, to = marks))
  forbidden <- forbidden[forbidden$from != paste0("set_", forbidden$to) & as.character(forbidden$from) != forbidden$to, ]
  subgraph(tabu(rows[at, ], whitelist = cbind(marks, was_set), blacklist = forbidden), variables)
}

learn <- if (all(sapply(rows, is.factor))) for_states else for_numbers
resamples <- as.integer(arguments[2])
set.seed(0)
seconds <- system.time(
  graph <- if (resamples == 0) {
    learn(seq_len(nrow(rows)))
  } else {
    # boot.strength does not resample `exp` with the rows.
    graphs <- replicate(resamples, learn(sample(nrow(rows), replace = TRUE)), simplify = FALSE)
    suppressWarnings(averaged.network(custom.strength(graphs, variables, cpdag = FALSE), threshold = 0.5))
  }
)
cat(sum(seconds[1:2]), "\n")
write.table(arcs(graph), sep = "\t", quote = FALSE, row.names = FALSE, col.names = FALSE)

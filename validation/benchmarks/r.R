# The R half of r.py, which gives the sizes. It prints one "name seconds" on each line.
library(iconstats)
sizes <- as.list(as.integer(commandArgs(TRUE)))
names(sizes) <- c("rows", "columns", "concepts", "repeats")

report <- function(name, work, repeats = sizes$repeats) {
  times <- replicate(repeats, {
    Sys.sleep(0.2)
    system.time(work())[["elapsed"]]
  })
  cat(name, min(times), "\n")
}
noise <- function(rows, columns) matrix(rnorm(rows * columns), rows)

set.seed(0)
layer <- noise(sizes$rows, sizes$columns)
concepts <- as.data.frame(noise(sizes$rows, sizes$concepts))
report("bare", function() icon_fit(layer, concepts))
rownames(concepts) <- paste0("sub-", seq_len(sizes$rows))
dimnames(layer) <- list(rownames(concepts), paste0("unit", seq_len(sizes$columns)))
report("named", function() icon_fit(layer, concepts))

layer <- noise(500, 512)
concepts <- as.data.frame(noise(500, sizes$concepts))
report("icon", function() icon_fit(layer, concepts, n_perm = 99))
model <- vegan::rda(layer ~ ., concepts, scale = TRUE)
report("vegan", function() vegan::anova.cca(model, by = "margin", permutations = 99), repeats = 1)

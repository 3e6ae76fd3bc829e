# Installs the R package, what it needs, and the Python side. In R, from the clone's folder:
#   source("r-wrapper/tools/install.R")

local({
  if (!file.exists("r-wrapper/DESCRIPTION")) {
    stop("Run this in the clone's folder: use setwd() first.", call. = FALSE)
  }
  least <- c(generics = "0.1", ggplot2 = "3.5", reticulate = "1.41")
  lacking <- Filter(function(name) {
    !nzchar(system.file(package = name)) || utils::packageVersion(name) < least[[name]]
  }, names(least))
  if (length(lacking)) {
    utils::install.packages(lacking)
  }
  utils::install.packages("r-wrapper", repos = NULL, type = "source")
  iconstats::icon_install(".")
})

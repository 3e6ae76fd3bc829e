library(testthat)
library(iconstats)

test_check("iconstats")

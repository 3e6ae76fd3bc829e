scans <- list.files(system.file("extdata", package = "iconstats"), "nii", full.names = TRUE)
people <- data.frame(id = c(1e5, 2:6), age = c(21, 34, 45, 52, 67, 80))

# A NIfTI-1 file has 352 bytes before its voxels.
voxels <- t(vapply(scans, USE.NAMES = FALSE, function(path) {
  connection <- gzfile(path, "rb")
  on.exit(close(connection))
  readBin(connection, "integer", 176 + 24, size = 2)[-(1:176)]
}, integer(24)))

test_that("images go through a store into a fit, joined on their ids", {
  store <- unserialize(serialize(icon_read_nifti(scans, ids = people$id), NULL))
  expect_identical(store$ids, c("100000", 2:6))
  expect_identical(icon_open_store(store$path), store)
  expect_output(print(store), "'voxels' on disk: 6 x 24")

  expected <- mean_r_squared(voxels, ~age, people)
  for (layers in list(store, store$path, store$layers, store$layers$voxels)) {
    expect_equal(icon_fit(layers, people[6:1, ], id = "id")$rsquared[[1]], expected)
  }
})

test_that("an R array masks the voxels that R would index", {
  mask <- array(FALSE, c(4, 3, 2))
  mask[2, 3, 1] <- TRUE
  store <- icon_read_nifti(stats::setNames(scans, letters[1:6]), mask = mask)
  expected <- matrix(voxels[, mask], dimnames = list(letters[1:6], NULL))
  expect_equal(as.matrix(store$layers$voxels), expected)
})

test_that("a folder that is no store is refused", {
  expect_error(icon_open_store(withr::local_tempdir()), "not a store", class = "icon_input_error")
})

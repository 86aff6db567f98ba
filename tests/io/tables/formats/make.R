# Writes the files of R's that test_formats.py reads. Needs the packages Matrix and bit64.
x <- matrix(1:36 / 4, 12, dimnames = list(paste0("S", 1:12), c("u", "v", "w")))
frame <- data.frame(id = bit64::as.integer64("9007199254740993") + 3L * 0:11, x, row.names = NULL)
frame$seen <- as.Date("2024-01-05") + 0:11 %/% 2
frame$at <- as.POSIXct("2024-01-05 10:00", tz = "UTC") + 3600 * (0:11 %/% 2)
frame$ward <- factor(rep(c(10, 20, 30), 4))
frame$w[2] <- NA
saveRDS(frame, "classes.rds")
saveRDS(list(a = x, x[, 1:2], a = Matrix::Matrix(x, sparse = TRUE)), "entries.rds")
group <- setNames(factor(rep(c("ko", "wt"), 6)), rownames(x))[12:1]
key <- data.frame(code = colnames(x), meaning = c("one", "two", "three"))
save(x, group, key, file = "study.rda")
setClass("ExpressionSet", representation(values = "matrix"))
saveRDS(new("ExpressionSet", values = x), "wrapped.rds")
saveRDS(array(0:59 / 4, c(10, 3, 2), list(paste0("patient", 1:10), c("p", "q", "r"), c("day0", "day7"))), "layers.rds")

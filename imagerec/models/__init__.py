"""Networks assembled from `nn`, with the defaults that suit each."""

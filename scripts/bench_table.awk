# Turns lines of "row who group nanoseconds" into a table of medians for each group. A ratio is the
# other's time over Strata's, so above 1 Strata is faster.

function median(row, who,    n, i, j, sorted) {
  n = count[row, who]
  for (i = 1; i <= n; i++) {
    for (j = i; j > 1 && sorted[j - 1] > sample[row, who, i]; j--) sorted[j] = sorted[j - 1]
    sorted[j] = sample[row, who, i]
  }
  return (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2
}

function duration(ns) {
  if (ns < 1e3) return sprintf("%.1f ns", ns)
  if (ns < 1e6) return sprintf("%.2f us", ns / 1e3)
  return sprintf("%.2f ms", ns / 1e6)
}

# Prints the rows that `other` was timed on; with no `other`, those that have no libtorch time.
function table(title, group, other,    i, row, own, theirs, shown, log_sum) {
  for (i = 1; i <= row_count; i++) {
    row = rows[i]
    if (group != "" && group_of[row] != group) continue
    if (other == "" ? count[row, "libtorch"] > 0 : count[row, other] == 0) continue
    if (shown++ == 0) {
      printf "\n%-22s%12s%s\n", title, "Strata", other == "" ? "" : sprintf("%12s%9s", other, "ratio")
    }
    own = median(row, "strata")
    printf "  %-20s%12s", row, duration(own)
    if (other != "") {
      theirs = median(row, other)
      log_sum += log(theirs / own)
      printf "%12s%8.2fx", duration(theirs), theirs / own
    }
    print ""
  }
  if (other != "" && shown > 1) printf "  %-44s%8.2fx\n", "geometric mean", exp(log_sum / shown)
}

{ sample[$1, $2, ++count[$1, $2]] = $4 + 0 }

$2 == "strata" && !($1 in group_of) {
  rows[++row_count] = $1
  group_of[$1] = $3
  if (group_size[$3]++ == 0) groups[++group_count] = $3
}

END {
  for (g = 1; g <= group_count; g++) {
    table(groups[g], groups[g], "libtorch")
    table(groups[g], groups[g], "")
  }
  table("against oneDNN", "", "oneDNN")
}

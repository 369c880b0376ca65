"""Positions of Go, as SGF, that several test modules score."""

# Three black stones inside a five-point eye. Black has 36 points, White 43, and two are neutral.
SEKI_SGF = "(;SZ[9]KM[7]AB[ba:da][ga:gb][ac:gc][ae:ie]AW[fa][ab:fb][af:if])"
# White has passed with a dead black stone on G1. Black leads by 14.5 if it is counted as alive,
# but has 21 points against White's 28.5 without it.
DEAD_STONE_SGF = "(;SZ[7]KM[0.5]AB[ca:cg][ab:bb][af:bf][gg]AW[da:dg][eb:gb][ed:gd];W[])"

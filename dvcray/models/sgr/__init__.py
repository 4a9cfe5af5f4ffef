"""SGR: sketch, ground and refine (Deng et al., 2021). Equations are numbered as in the paper."""

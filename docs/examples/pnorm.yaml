reg: {name: pnorm, p: 4}
rule: hinge
schedule: sqrt

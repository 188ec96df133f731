"""The learnt window: how far back real training gets on a planted dependency.

`task` makes the data, `designs` builds and checks the user's nets, and `training` trains one net at one lag.
`search` chooses the lags, `limits` says what binds, and `forecast` gets there from short runs. `windows` puts those
together for one design and one N, and `api` for all of them.
"""

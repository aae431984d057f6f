"""What every layer shares: source text, diagnostics, dtypes, expressions and targets."""

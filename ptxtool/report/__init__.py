"""Results as text, JSON, JUnit, SARIF, GitHub annotations and plots."""

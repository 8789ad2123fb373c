"""Which invocations make up one operation, found by following data through memory."""

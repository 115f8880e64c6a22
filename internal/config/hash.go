package config

// Hash is a short digest of the whole config and the files that it reads. The values
// of variables are left out, so that machines with the same files agree, and so that
// the hash cannot be used to test a guess at a secret in the environment.
func (c *Config) Hash() string { return c.Place.Node().WrittenFingerprint()[:12] }

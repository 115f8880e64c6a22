package fleet_test

func (f *fleet) freeze(string) (wake func()) {
	f.Skip("Windows has no SIGSTOP")
	return nil
}

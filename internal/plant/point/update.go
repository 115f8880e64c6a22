package point

import (
	"sluice/internal/expression"
	"sluice/internal/input/event"
)

// Update decides which events a new reading fires, for a point and for a device's module.
type Update struct {
	Was, Now *expression.Reading
	// Differs means that the value is not the one last reported, and Negligible
	// that it is within the deadband.
	Differs, Negligible bool
	// Refreshed means that a value has come, even if it is the same.
	Refreshed bool
}

// Changed reports whether event.Changed fires.
func (u Update) Changed() bool {
	return u.Differs && !u.Negligible || u.Now.Quality != u.Was.Quality || u.Now.Error != u.Was.Error
}

const attributeEvents = 6

// AttributeEvents names the events of single attributes, in the order in which they fire.
func AttributeEvents() [attributeEvents]string {
	return [...]string{
		event.ValueChanged, event.QualityChanged, event.ErrorChanged,
		event.StateChanged, event.ChangeTimeChanged, event.UpdateTimeChanged,
	}
}

// Fires reports for each of AttributeEvents whether it fires.
func (u Update) Fires() [attributeEvents]bool {
	changed := u.Changed()
	return [...]bool{
		changed && u.Differs, u.Now.Quality != u.Was.Quality, u.Now.Error != u.Was.Error,
		(u.Now.Quality == Good) != (u.Was.Quality == Good), changed, u.Refreshed,
	}
}

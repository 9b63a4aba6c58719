"""Spectra, the VIS-to-NIR transform, environment maps, lights, the camera and the sensor."""

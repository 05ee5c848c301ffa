canopy_test(codec SOURCES codec_test.cpp LINK canopy_wire canopy_wire_schema)
canopy_test(transport SOURCES transport_test.cpp LINK canopy_wire)

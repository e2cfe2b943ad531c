; Build with `python installer/build.py windows`, which defines VERSION, FOLDER and OUTPUT.
; It installs for one user and needs no administrator. The user's data is elsewhere, and is never removed.
Unicode true
!include MUI2.nsh

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\LightAnomaly"
Name "LightAnomaly"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\LightAnomaly"
RequestExecutionLevel user
ManifestDPIAware true
SetCompressor lzma

!define MUI_FINISHPAGE_RUN "$INSTDIR\lightanomaly-window.exe"
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_LICENSE "../LICENSE"
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be deleted. Going on would leave it with half of its libraries.
!macro RemoveProgram
  retry:
  ClearErrors
  Delete "$INSTDIR\lightanomaly-window.exe"
  Delete "$INSTDIR\lightanomaly.exe"
  IfErrors 0 closed
  MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "Close LightAnomaly first." /SD IDCANCEL IDRETRY retry
  Abort
  closed:
  RMDir /r "$INSTDIR\_internal"
!macroend

Section
  !insertmacro RemoveProgram
  SetOutPath "$INSTDIR"
  File /r "${FOLDER}"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  CreateShortcut "$SMPROGRAMS\LightAnomaly.lnk" "$INSTDIR\lightanomaly-window.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "LightAnomaly"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\lightanomaly-window.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
SectionEnd

Section Uninstall
  !insertmacro RemoveProgram
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\LightAnomaly.lnk"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
SectionEnd
